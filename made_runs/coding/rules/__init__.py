"""The rules that send a report to review, and that make its codes fit to file."""

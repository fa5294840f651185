"""What is not about reports: errors, files, stored formats, progress and the Hub."""

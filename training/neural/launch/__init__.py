"""The processes and devices that a launcher started."""

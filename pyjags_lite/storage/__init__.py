"""Files and memory for draws and saved fits."""

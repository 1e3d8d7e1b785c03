"""A viewer in the browser. Importing this package does not need viser; starting one does."""

"""Other people's timing tables as a data set, with a reader for each format."""

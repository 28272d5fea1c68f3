"""Other people's timing tables as a data set: a reader a format, each yielding `Timing`s."""

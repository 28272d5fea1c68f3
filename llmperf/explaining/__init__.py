"""Why a launch takes its time, what would shorten it, and which of two versions is faster."""

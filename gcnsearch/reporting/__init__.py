"""One offline HTML page for each run."""

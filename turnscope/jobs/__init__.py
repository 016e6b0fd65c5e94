"""Background execution of runs and jobs."""

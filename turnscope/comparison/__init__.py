"""The Compare feature: suites of cases run against several models, with checks and statistics."""

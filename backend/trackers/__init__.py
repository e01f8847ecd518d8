"""Each task's run in an experiment tracker."""

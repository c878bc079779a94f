"""Audio to submission.csv. These modules become the notebook's cells, so they import nothing else from the kit."""

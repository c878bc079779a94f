"""From a BirdCLEF competition folder to a Kaggle score."""

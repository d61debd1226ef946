"""Other people's files: their weights as our networks, and scores from anyone's runs."""

"""Other people's weights: finding the networks in a file, and turning them into ours."""

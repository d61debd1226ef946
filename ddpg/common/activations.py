"""The activations that settings and flags may name, each with its class in `torch.nn`."""

ACTIVATIONS = {"relu": "ReLU", "leaky_relu": "LeakyReLU", "tanh": "Tanh"}

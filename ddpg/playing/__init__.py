"""Using trained weights: load, evaluate, record, film and export."""

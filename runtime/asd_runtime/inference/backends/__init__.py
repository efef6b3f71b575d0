"""Ways to run a graph. `base` is their contract, `table` lists them, and `selection` picks one."""

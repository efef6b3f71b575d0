"""Ways to run a graph, behind the contract in `base`. `selection` picks one."""

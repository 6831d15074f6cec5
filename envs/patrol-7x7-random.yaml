description: Patrol with footprints on a 7x7 map with random animal density
game: patrol
density: maps/7x7-random.csv
horizon: 75
snares: 6

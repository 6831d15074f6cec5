description: Patrol with footprints on a 5x5 map with random animal density
game: patrol
density: maps/5x5-random.csv
horizon: 25
snares: 6

description: Patrol with footprints on a 3x3 map with random animal density
game: patrol
density: maps/3x3-random.csv
horizon: 4
snares: 3

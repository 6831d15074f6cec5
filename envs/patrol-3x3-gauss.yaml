description: Patrol with footprints on a 3x3 map with animal density that peaks in the centre
game: patrol
density: maps/3x3-gauss.csv
horizon: 4
snares: 3

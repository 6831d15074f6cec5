description: Patrol with footprints on a 7x7 map with animal density that peaks in the centre
game: patrol
density: maps/7x7-gauss.csv
horizon: 75
snares: 6

description: Patrol with footprints on a 5x5 map with animal density that peaks in the centre
game: patrol
density: maps/5x5-gauss.csv
horizon: 25
snares: 6

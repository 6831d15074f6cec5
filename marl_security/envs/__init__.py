"""Games, and their PettingZoo, Gymnasium and batched interfaces."""

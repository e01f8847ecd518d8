"""Usage: ranks.py SHAPE ODD. The line at which a rank is to be found ends with the name of the shape."""

import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
world.Barrier()
print("ready", flush=True)
while True:
    if sys.argv[1] == "receive" and world.rank == int(sys.argv[2]):
        world.Recv(bytearray(8))  # receive
    if sys.argv[1] == "uneven" and world.rank == int(sys.argv[2]):
        sum(range(5_000_000))
    world.Allreduce(bytearray(8), bytearray(8), MPI.BOR)

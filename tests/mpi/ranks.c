/* Usage: ranks SHAPE ODD. The line at which a rank is to be found ends with the shape's name. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) !strcmp(argv[1], name)

static double mpi_work(long rounds) {
  double sum = 0;
  for (long i = 1; i < rounds; i++) sum += 1.0 / i;
  return sum;
}

int main(int argc, char **argv) {
  int rank, size, odd = atoi(argv[2]);
  static double mine, all;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  int next = (odd + 1) % size;
  MPI_Barrier(WORLD);
  printf("ready\n");
  fflush(stdout);
  while (1) {
    if (IS("receive") && rank == odd)
      MPI_Recv(&mine, 1, MPI_DOUBLE, next, 0, WORLD, MPI_STATUS_IGNORE); // receive
    if (IS("collective") && rank == odd)
      MPI_Barrier(WORLD); // collective
    if (IS("sends") && (rank == odd || rank == next))
      MPI_Ssend(&mine, 1, MPI_DOUBLE, odd + next - rank, 0, WORLD); // sends
    if (IS("leaves") && rank == odd)
      break;
    if (IS("sleeps") && rank == odd)
      sleep(900); // sleeps

    /* These shapes are healthy. */
    if (IS("long-step") && rank == odd) mine = mpi_work(1L << 50);
    if (IS("uneven")) mine = mpi_work(rank == odd ? 100000000 : 1000);
    if (IS("relay") && rank == next) {
      mine = mpi_work(1L << 50);
      MPI_Send(&mine, 1, MPI_DOUBLE, odd, 0, WORLD);
    }
    if (IS("chatter") && rank == next) MPI_Ssend(&mine, 1, MPI_DOUBLE, odd, 0, WORLD);
    if ((IS("relay") || IS("chatter")) && rank == odd) MPI_Recv(&mine, 1, MPI_DOUBLE, next, 0, WORLD, MPI_STATUS_IGNORE);

    MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, WORLD);
  }
  MPI_Finalize(); // leaves
  return 0;
}

! Usage: ranks SHAPE ODD. The line at which a rank is to be found ends with the shape's name.
program ranks
  use mpi
  implicit none
  character(20) :: shape, word
  integer :: rank, total, odd, next, error
  double precision :: mine = 0, summed

  call get_command_argument(1, shape)
  call get_command_argument(2, word)
  read (word, *) odd
  call mpi_init(error)
  call mpi_comm_rank(mpi_comm_world, rank, error)
  call mpi_comm_size(mpi_comm_world, total, error)
  next = mod(odd + 1, total)
  call mpi_barrier(mpi_comm_world, error)
  print '(a)', 'ready'
  flush (6)
  do
    if (shape == 'receive' .and. rank == odd) then
      call mpi_recv(mine, 1, mpi_double_precision, next, 0, mpi_comm_world, mpi_status_ignore, error) ! receive
    else if (shape == 'collective' .and. rank == odd) then
      call mpi_barrier(mpi_comm_world, error) ! collective
    else if (shape == 'sends' .and. (rank == odd .or. rank == next)) then
      call mpi_ssend(mine, 1, mpi_double_precision, odd + next - rank, 0, mpi_comm_world, error) ! sends
    else if (shape == 'leaves' .and. rank == odd) then
      exit
    end if
    call mpi_allreduce(mine, summed, 1, mpi_double_precision, mpi_sum, mpi_comm_world, error)
  end do
  call mpi_finalize(error) ! leaves
end program

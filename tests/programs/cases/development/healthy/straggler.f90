! Rank 1 has four times the work of rank 0, which waits for it at every step.
! Run: $OPENMPI $PROGRAM
! State: progressing
program straggler
  use mpi
  implicit none
  integer :: rank, error, cell
  double precision :: mine = 0, total
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  do
    do cell = 1, 5000000 * (1 + 3 * rank)
      mine = mine + sin(mine + cell)
    end do
    call MPI_Allreduce(mine, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end do
end program

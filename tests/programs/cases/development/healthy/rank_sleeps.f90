! Rank 0 sleeps until the next observations are due, and rank 1 is in a barrier.
! Run: $MPICH $PROGRAM
! State: idle
program rank_sleeps
  use mpi
  implicit none
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  if (rank == 0) call sleep(3600)
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program

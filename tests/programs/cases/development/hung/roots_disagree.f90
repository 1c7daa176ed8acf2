! Each rank takes the other for the root of a broadcast.
! Run: $MPICH $PROGRAM
! State: stuck
program roots_disagree
  use mpi
  implicit none
  integer :: rank, error, steps
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  call MPI_Bcast(steps, 1, MPI_INTEGER, 1 - rank, MPI_COMM_WORLD, error) ! FAULT
  call MPI_Finalize(error)
end program

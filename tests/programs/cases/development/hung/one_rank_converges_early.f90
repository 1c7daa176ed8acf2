! Each rank tests its own residual, so one leaves the loop while the other reduces again.
! Run: $OPENMPI $PROGRAM
! State: stuck
! Suspect: 0
program one_rank_converges_early
  use mpi
  implicit none
  integer :: rank, error
  real :: residual, total
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  residual = 1 + 9 * rank
  print *, 'READY'
  do while (residual > 0.01) ! FAULT
    residual = residual / 2
    call MPI_Allreduce(residual, total, 1, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, error)
  end do
  call MPI_Finalize(error)
end program

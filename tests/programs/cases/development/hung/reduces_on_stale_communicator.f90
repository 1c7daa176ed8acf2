! One rank reduces on the solver's communicator, and the other on the world that it copies.
! Run: $OPENMPI $PROGRAM
! State: stuck
program stale
  use mpi_f08
  implicit none
  type(MPI_Comm) :: solver, chosen
  integer :: rank
  real(8) :: step, least
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_dup(MPI_COMM_WORLD, solver)
  chosen = MPI_COMM_WORLD
  if (rank == 0) chosen = solver
  step = 0.1d0 + rank
  print *, "READY"
  call MPI_Allreduce(step, least, 1, MPI_REAL8, MPI_MIN, chosen) ! FAULT
  call MPI_Finalize()
end program

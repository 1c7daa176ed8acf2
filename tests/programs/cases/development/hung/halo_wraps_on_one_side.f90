! The receives assume a periodic domain and the sends don't, so one halo never arrives.
! Run: $MPICH_TCP $PROGRAM
! State: stuck
program halo
  use mpi
  implicit none
  integer :: rank, requests(2), error
  real(8) :: edge(100), ghost(100)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  edge = rank
  requests = MPI_REQUEST_NULL
  call MPI_Irecv(ghost, 100, MPI_REAL8, modulo(rank - 1, 2), 0, MPI_COMM_WORLD, requests(1), error)
  if (rank < 1) call MPI_Isend(edge, 100, MPI_REAL8, rank + 1, 0, MPI_COMM_WORLD, requests(2), error)
  print *, "READY"
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error) ! FAULT
  call MPI_Barrier(MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program

! The output server probes for a field, which the model sends only after a long integration.
! Run: $OPENMPI_TCP $PROGRAM
! State: progressing
program output_server_between_dumps
  use mpi_f08
  implicit none
  integer :: rank
  integer(8) :: step
  double precision :: x(40) = 8
  type(MPI_Status) :: status
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  print *, 'READY'
  flush (6)
  if (rank == 0) then
    x(1) = 8.01d0
    do step = 1, 100000000000_8
      x = x + 1d-3*((cshift(x, 1) - cshift(x, -2))*cshift(x, -1) - x + 8)
    end do
    call MPI_Send(x, size(x), MPI_DOUBLE_PRECISION, 1, 1, MPI_COMM_WORLD)
  else
    call MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, status)
    call MPI_Recv(x, size(x), MPI_DOUBLE_PRECISION, 0, 1, MPI_COMM_WORLD, status)
  end if
  call MPI_Finalize()
end program

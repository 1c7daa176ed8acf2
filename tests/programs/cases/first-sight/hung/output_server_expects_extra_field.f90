! The output server probes for a field that the model has switched off, and the model waits for it.
! Run: $OPENMPI_TCP $PROGRAM
! State: stuck
program output_server_expects_extra_field
  use mpi_f08
  implicit none
  integer :: rank, field, receipt = 0
  real :: values(2000) = 280
  type(MPI_Status) :: status
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  print *, 'READY'
  flush (6)
  if (rank == 0) then
    do field = 1, 4
      call MPI_Send(values, size(values), MPI_REAL, 1, field, MPI_COMM_WORLD)
    end do
    call MPI_Recv(receipt, 1, MPI_INTEGER, 1, 0, MPI_COMM_WORLD, status)
  else
    do field = 1, 5
      call MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, status) ! FAULT
      call MPI_Recv(values, size(values), MPI_REAL, 0, field, MPI_COMM_WORLD, status)
    end do
    call MPI_Send(receipt, 1, MPI_INTEGER, 0, 0, MPI_COMM_WORLD)
  end if
  call MPI_Finalize()
end program

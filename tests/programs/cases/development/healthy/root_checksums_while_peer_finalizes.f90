! Rank 0 runs a long external command at the end, while rank 1 is already in MPI_Finalize.
! Run: $OPENMPI $PROGRAM
! State: progressing
program finish
  use mpi_f08
  implicit none
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 0) then
    print *, "READY"
    call execute_command_line("head -c 9000G /dev/zero | sha256sum")
  end if
  call MPI_Finalize()
end program

! Rank 0 runs an external mesh generator through the shell, and rank 1 waits in a broadcast.
! Run: /usr/bin/time -p $MPICH $PROGRAM
! State: progressing
program root_runs_mesh_generator
  use mpi
  implicit none
  integer :: rank, error, outcome = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  flush (6)
  if (rank == 0) call execute_command_line( &
    "awk 'BEGIN { for (i = 0; i < 1e12; i++) area += sin(i) ^ 2; print area }' >mesh.txt", &
    exitstat=outcome)
  call MPI_Bcast(outcome, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program

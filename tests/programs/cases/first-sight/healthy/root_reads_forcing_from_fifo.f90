! Rank 0 reads its forcing from a named pipe that another job will feed. Rank 1 is in a scatter.
! Run: mkfifo forcing.pipe; $OPENMPI $PROGRAM | tee model.log
! State: idle
program root_reads_forcing_from_fifo
  use mpi
  implicit none
  integer :: rank, error, forcing
  real :: winds(2) = 0, wind(1)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  flush (6)
  if (rank == 0) then
    open (newunit=forcing, file='forcing.pipe', action='read', status='old')
    read (forcing, *) winds
  end if
  call MPI_Scatter(winds, 1, MPI_REAL, wind, 1, MPI_REAL, 0, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
end program

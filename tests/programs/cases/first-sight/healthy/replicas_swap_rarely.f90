! Two Ising replicas run at different speeds, so one spends most of its time waiting to swap.
! Run: time $MPICH $PROGRAM
! State: progressing
program replicas_swap_rarely
  use mpi
  implicit none
  integer :: rank, error, round, flip, site, spins(0:1023) = 1
  real :: draws(2), cost
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  flush (6)
  do round = 1, 100000
    do flip = 1, merge(1000000000, 1000000, rank == 0)
      call random_number(draws)
      site = iand(int(1024*draws(1)), 1023)
      cost = 2*spins(site)*(spins(iand(site + 1, 1023)) + spins(iand(site + 1023, 1023)))
      if (draws(2) < exp(-cost/(1 + rank))) spins(site) = -spins(site)
    end do
    call MPI_Sendrecv_replace(spins, 1024, MPI_INTEGER, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE, error)
  end do
  call MPI_Finalize(error)
end program

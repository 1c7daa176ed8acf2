! A tiny diffusion solver spends most of its time exchanging halos over TCP.
! Run: $OPENMPI_TCP $PROGRAM
! State: progressing
program relax
  use mpi_f08
  implicit none
  integer :: rank
  integer(8) :: step
  real(8) :: u(0:65)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  u = rank
  print *, "READY"
  do step = 1, 10_8**12
    call MPI_Sendrecv(u(64), 1, MPI_REAL8, 1 - rank, 0, u(0), 1, MPI_REAL8, 1 - rank, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    u(1:64) = (u(0:63) + u(2:65)) / 2 + sin(step * 1d-3)
  end do
  call MPI_Finalize()
end program

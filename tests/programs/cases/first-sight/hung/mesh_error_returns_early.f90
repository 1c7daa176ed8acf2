! The rank that owns a bad mesh returns from the set-up early, and misses the reduction at its end.
! Run: /usr/bin/time -p $MPICH $PROGRAM
! State: stuck
! Source: https://github.com/firemodels/fds/pull/8698
program mesh_error_returns_early
  use mpi
  implicit none
  integer :: rank, error, stop_code = 0
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  print *, 'READY'
  flush (6)
  call set_up_vents([2d0, 1d0 - 2*rank, 3d0])
  call MPI_Bcast(stop_code, 1, MPI_INTEGER, 0, MPI_COMM_WORLD, error)
  call MPI_Finalize(error)
contains
  subroutine set_up_vents(areas)
    double precision, intent(in) :: areas(:)
    double precision :: total
    if (any(areas <= 0)) then
      print *, 'ERROR: a vent has no area.'
      stop_code = 1
      return ! FAULT
    end if
    total = sum(areas)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
  end subroutine
end program

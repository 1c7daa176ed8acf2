! A solver sets itself up on its first call. Rank 0 has called it before, so rank 1 sets up alone.
! Run: $OPENMPI $PROGRAM | tee solver.log
! State: stuck
! Source: https://github.com/opencollab/arpack-ng/issues/46
program saved_flag_skips_setup
  use mpi
  implicit none
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  if (rank == 0) call solve(MPI_COMM_SELF)
  print *, 'READY'
  flush (6)
  call solve(MPI_COMM_WORLD)
  call MPI_Finalize(error)
contains
  subroutine solve(group)
    integer, intent(in) :: group
    logical, save :: first = .true.
    double precision, save :: tolerance
    if (first) then
      tolerance = epsilon(tolerance)
      call MPI_Allreduce(MPI_IN_PLACE, tolerance, 1, MPI_DOUBLE_PRECISION, MPI_MAX, & ! FAULT
                         group, error)
      first = .false.
    end if
    call MPI_Barrier(group, error)
  end subroutine
end program

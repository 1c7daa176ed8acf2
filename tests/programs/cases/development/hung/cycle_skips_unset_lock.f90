! A loop skips an empty bin without releasing its OpenMP lock.
! Run: OMP_NUM_THREADS=3 $PROGRAM
! State: stuck
program bins
  use omp_lib
  implicit none
  integer(omp_lock_kind) :: guard
  integer :: bin, total
  total = 0
  call omp_init_lock(guard)
  print *, "READY"
  !$omp parallel do schedule(dynamic)
  do bin = 1, 100
    call omp_set_lock(guard) ! FAULT
    if (bin == 40) cycle
    total = total + bin
    call omp_unset_lock(guard)
  end do
  print *, total
end program

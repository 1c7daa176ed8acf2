! One thread integrates an orbit in a single section, and the other waits at its barrier.
! Run: $PROGRAM
! State: progressing
program openmp_single_section
  implicit none
  integer(8) :: step
  double precision :: place = 1, speed = 0
  print *, 'READY'
  !$omp parallel num_threads(2)
  !$omp single
  do step = 1, huge(step) - 1
    speed = speed - place * 1d-3
    place = place + speed * 1d-3
  end do
  !$omp end single
  !$omp end parallel
  print *, place
end program

! A routine with a critical section is called from inside another of the same name.
! Run: $PROGRAM
! State: stuck
! Source: https://github.com/galacticusorg/galacticus/pull/659
program critical_inside_critical
  implicit none
  print *, 'READY'
  !$omp parallel num_threads(2)
  !$omp critical (output)
  call warn() ! FAULT
  !$omp end critical (output)
  !$omp end parallel
contains
  subroutine warn()
    !$omp critical (output)
    print *, 'the time step is small'
    !$omp end critical (output)
  end subroutine
end program

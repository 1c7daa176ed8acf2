! A function that prints is called from a print statement, which holds the unit's lock.
! Run: $PROGRAM
! State: stuck
! Source: https://github.com/pmodels/mpich/issues/4777
program print_inside_print
  implicit none
  print *, 'READY'
  print *, 'energy', energy(3.0) ! FAULT
contains
  real function energy(speed)
    real, intent(in) :: speed
    print *, 'speed', speed
    energy = speed**2 / 2
  end function
end program

! One OpenMP thread waits for a forcing file in an ordered section, and the others for their turn.
! Run: OMP_NUM_THREADS=3 $PROGRAM
! State: idle
program forcing
  implicit none
  integer :: day
  logical :: found
  print *, "READY"
  !$omp parallel do ordered schedule(static, 1) private(found)
  do day = 1, 30
    !$omp ordered
    do
      inquire (file="forcing.nc", exist=found)
      if (found) exit
      call sleep(10)
    end do
    !$omp end ordered
  end do
end program

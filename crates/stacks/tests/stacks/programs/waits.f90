! Waits in a module's procedure.
module grid
contains
  subroutine step()
    print *, "ready"
    flush(6)
    call sleep(600) ! in step
  end subroutine
end module

subroutine solve()
  use grid
  call step() ! in solve
end subroutine

program waits
  call solve() ! in the program
end program

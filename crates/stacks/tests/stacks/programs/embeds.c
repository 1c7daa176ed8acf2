// Loads the libpython that its first argument names, and runs Python with the other arguments.
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *library = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = dlsym(library, "Py_BytesMain");
    return run(count - 2, arguments + 2);
}

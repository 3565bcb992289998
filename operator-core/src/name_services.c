/* A static glibc still loads the host's name service modules that /etc/nsswitch.conf lists, and crashes in some, such
 * as systemd's myhostname. So the program keeps to the two that are built in. This must precede every look-up, in any
 * library and thread, which a constructor ensures. */
#include <nss.h>

__attribute__((constructor)) static void use_built_in_name_services(void) {
    __nss_configure_lookup("hosts", "files dns");
    __nss_configure_lookup("passwd", "files");
}

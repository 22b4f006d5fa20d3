// Operand lists for a wgmma of WARP_N columns. WITH_NAMES hands its argument the
// shape, the WARP_N / 2 sums, the two operands after them, and the third, which
// is one descriptor or four registers.

#define NAMES_8 "%0,%1,%2,%3,%4,%5,%6,%7"
#define NAMES_16 NAMES_8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define NAMES_24 NAMES_16 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define NAMES_32 NAMES_24 ",%24,%25,%26,%27,%28,%29,%30,%31"
#define NAMES_40 NAMES_32 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define NAMES_48 NAMES_40 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define NAMES_56 NAMES_48 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define NAMES_64 NAMES_56 ",%56,%57,%58,%59,%60,%61,%62,%63"
#define NAMES_72 NAMES_64 ",%64,%65,%66,%67,%68,%69,%70,%71"
#define NAMES_80 NAMES_72 ",%72,%73,%74,%75,%76,%77,%78,%79"
#define NAMES_88 NAMES_80 ",%80,%81,%82,%83,%84,%85,%86,%87"
#define NAMES_96 NAMES_88 ",%88,%89,%90,%91,%92,%93,%94,%95"
#define NAMES_104 NAMES_96 ",%96,%97,%98,%99,%100,%101,%102,%103"
#define NAMES_112 NAMES_104 ",%104,%105,%106,%107,%108,%109,%110,%111"
#define NAMES_120 NAMES_112 ",%112,%113,%114,%115,%116,%117,%118,%119"
#define NAMES_128 NAMES_120 ",%120,%121,%122,%123,%124,%125,%126,%127"

#define SUM_OPERANDS_8(d, i) SUM_OPERANDS_4(d, i), SUM_OPERANDS_4(d, i + 4)
#define SUM_OPERANDS_16(d, i) SUM_OPERANDS_8(d, i), SUM_OPERANDS_8(d, i + 8)
#define SUM_OPERANDS_32(d, i) SUM_OPERANDS_16(d, i), SUM_OPERANDS_16(d, i + 16)
#define SUM_OPERANDS_64(d, i) SUM_OPERANDS_32(d, i), SUM_OPERANDS_32(d, i + 32)

#if WARP_N == 16
#define WITH_NAMES(F) F("n16", NAMES_8, "%8", "%9", "%10", "%10,%11,%12,%13")
#define SUM_OPERANDS(d) SUM_OPERANDS_8(d, 0)
#elif WARP_N == 32
#define WITH_NAMES(F) F("n32", NAMES_16, "%16", "%17", "%18", "%18,%19,%20,%21")
#define SUM_OPERANDS(d) SUM_OPERANDS_16(d, 0)
#elif WARP_N == 64
#define WITH_NAMES(F) F("n64", NAMES_32, "%32", "%33", "%34", "%34,%35,%36,%37")
#define SUM_OPERANDS(d) SUM_OPERANDS_32(d, 0)
#elif WARP_N == 96
#define WITH_NAMES(F) F("n96", NAMES_48, "%48", "%49", "%50", "%50,%51,%52,%53")
#define SUM_OPERANDS(d) SUM_OPERANDS_32(d, 0), SUM_OPERANDS_16(d, 32)
#elif WARP_N == 128
#define WITH_NAMES(F) F("n128", NAMES_64, "%64", "%65", "%66", "%66,%67,%68,%69")
#define SUM_OPERANDS(d) SUM_OPERANDS_64(d, 0)
#elif WARP_N == 160
#define WITH_NAMES(F) F("n160", NAMES_80, "%80", "%81", "%82", "%82,%83,%84,%85")
#define SUM_OPERANDS(d) SUM_OPERANDS_64(d, 0), SUM_OPERANDS_16(d, 64)
#elif WARP_N == 192
#define WITH_NAMES(F) F("n192", NAMES_96, "%96", "%97", "%98", "%98,%99,%100,%101")
#define SUM_OPERANDS(d) SUM_OPERANDS_64(d, 0), SUM_OPERANDS_32(d, 64)
#elif WARP_N == 256
#define WITH_NAMES(F) F("n256", NAMES_128, "%128", "%129", "%130", "%130,%131,%132,%133")
#define SUM_OPERANDS(d) SUM_OPERANDS_64(d, 0), SUM_OPERANDS_64(d, 64)
#endif

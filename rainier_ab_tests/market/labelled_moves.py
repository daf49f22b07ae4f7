"""Large moves of S&P 500 stocks, model-labelled from public knowledge of the companies."""


def _moves(text):
    words = text.split()
    return list(zip(words[::2], words[1::2], strict=True))


# Spin-offs, splits and special dividends whose gap was 5% or more.
ACTIONS = _moves("""
    A 2014-11-03      ADP 2014-10-01    APD 2016-10-03    ARNC 2016-11-01   BAX 2015-07-01
    BHGE 2017-07-05   CAG 2016-11-10    CTXS 2017-02-01   DHR 2016-07-05    DISCA 2014-08-07
    DISCK 2014-08-07  DOV 2014-03-03    DRI 2015-11-10    EBAY 2015-07-20   EQR 2016-03-01
    HCP 2016-11-01    HPE 2017-04-03    HPE 2017-09-01    IR 2013-12-02     IRM 2014-09-26
    JCI 2016-10-31    KLAC 2014-11-26   MAS 2015-07-01    MET 2017-08-07    NI 2015-07-02
    NOV 2014-06-02    OKE 2014-02-03    SYMC 2016-03-04   TDG 2013-07-11    TDG 2014-06-12
    TDG 2016-10-20    VAR 2017-01-30    VNO 2017-07-18    VTR 2015-08-18    XRX 2017-01-03
    YUM 2016-11-01
""")
BAD_BARS = _moves("CHD 2014-05-19  LNT 2016-05-19  MRK 2017-09-14  MRO 2017-09-14  NWL 2017-09-14")
# Earnings, trial results and bids.
NEWS = _moves("""
    AMD 2017-05-02    BBY 2014-01-16    BIIB 2015-07-24   CSCO 2013-11-14   DPS 2018-01-29
    EVHC 2017-11-01   FB 2014-01-30     ILMN 2016-10-11   KORS 2015-05-27   MSFT 2013-07-19
    NFLX 2013-04-23   NFLX 2014-10-16   UAA 2017-01-31    VRTX 2013-04-19   VRTX 2014-06-24
""")

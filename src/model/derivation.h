/* Features that pg_gbm makes from the user's: parts of the calendar, and how the target goes with categories. */
#pragma once

#include "model/key.h"

/* Models store these numbers. */
typedef enum Derivation {
    NOT_DERIVED,
    DERIVED_WEEKDAY,
    DERIVED_DAY_OF_MONTH,
    DERIVED_MONTH,
    DERIVED_WEEK_OF_YEAR,
    DERIVED_TIME_OF_DAY,
    DERIVED_STATISTIC,
    DERIVED_NONZERO, /* its source, but missing where that is all but zero; only in models from LightGBM */
    DERIVATION_COUNT
} Derivation;

#define ZERO_BAND ((double)1e-35F)

/* The keys of the other kinds are small numbers from 1 on. */
#define STATISTIC_LEVELS 63
#define MINUTES_PER_SLOT 10

GBM_INLINE bool domain_has_calendar(uint32_t domain)
{
    return domain == DOMAIN_DATE || domain == DOMAIN_TIMESTAMP || domain == DOMAIN_TIMESTAMPTZ;
}

/* By the Gregorian calendar in UTC. The weekday counts from Monday, and weeks from the first of January. */
GBM_INLINE Key calendar_part(uint32_t part, uint32_t domain, Key key)
{
    const int64_t minute = 60000000, day_length = 1440 * minute, days_per_era = 146097;
    int64_t time = domain == DOMAIN_DATE ? (int64_t)number_of_key(domain, key) : int64_of_key(key);
    if (key == KEY_MISSING || time == INT64_MIN || time == INT64_MAX ||
        (domain == DOMAIN_DATE && (time == INT32_MIN || time == INT32_MAX)))
        return KEY_MISSING;
    int64_t day = domain == DOMAIN_DATE ? time : time / day_length - (time % day_length < 0);
    if (part == DERIVED_TIME_OF_DAY)
        return 1 + (Key)((time % day_length + day_length) % day_length / (MINUTES_PER_SLOT * minute));

    /* The calendar repeats every 400 years, weekdays too. Counted from 1 March 2000, a leap day ends its year. */
    uint32_t in_era = (uint32_t)(((day - 60) % days_per_era + days_per_era) % days_per_era);
    if (part == DERIVED_WEEKDAY)
        return 1 + (in_era + 2) % 7;
    uint32_t century = GBM_MIN(in_era / 36524, 3U), in_century = in_era - century * 36524;
    uint32_t in_four_years = in_century % 1461, year = GBM_MIN(in_four_years / 365, 3U);
    uint32_t in_year = in_four_years - year * 365, month = (5 * in_year + 2) / 153;
    if (part == DERIVED_MONTH)
        return 1 + (month + 2) % 12;
    if (part == DERIVED_DAY_OF_MONTH)
        return 1 + in_year - (153 * month + 2) / 5;
    uint32_t follows_leap_day = year == 0 && (in_century >= 1461 || century == 0);
    return 1 + (month >= 10 ? in_year - 306 : in_year + 59 + follows_leap_day) / 7;
}
